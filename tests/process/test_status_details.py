"""A store's outage is told by a typed detail of the status, and not by its words."""

import grpc
import numpy as np
import pytest
from postgres import Postgres

import kjudge
from kjudge._transport.connection import status_error
from kjudge._transport.failover import NoDaemon, StoreAway
from kjudge.v1 import dispatch_pb2

TRAILER = "grpc-status-details-bin"
OUTAGE = "type.googleapis.com/kjudge.v1.StoreOutage"


def details_naming(type_url):
    return dispatch_pb2.StatusDetails(details=[{"type_url": type_url}]).SerializeToString()


def test_an_outage_has_its_detail_and_other_errors_have_none(daemon):
    with Postgres() as database:
        daemon.start("--store", database.url(), "--devices", "none")
        api = daemon.api()
        with pytest.raises(grpc.RpcError) as missing:
            api.DeleteJob(name="j")
        assert TRAILER not in dict(missing.value.trailing_metadata())
        database.crash()

        with pytest.raises(grpc.RpcError) as away:
            api.DeleteJob(name="j")
        rich = dispatch_pb2.StatusDetails.FromString(dict(away.value.trailing_metadata())[TRAILER])
        assert rich.code == grpc.StatusCode.UNAVAILABLE.value[0]
        assert rich.message.decode() == away.value.details()
        assert [detail.type_url for detail in rich.details] == [OUTAGE]

        daemon.cli("job delete j", status=1)  # 3 would mean that no daemon answers.
        with kjudge.Client(daemon.address, job="j", timeout=1, on_unreachable="strict") as client:
            op = kjudge.Op("test.negate", {"only": lambda x: -x}, client=client)
            with pytest.raises(kjudge.Unreachable, match="the store is unavailable"):
                op.pick(np.ones(4))


@pytest.mark.parametrize(
    ("message", "details", "error"),
    [
        ("in other words", details_naming(OUTAGE), StoreAway),
        ("the store is unavailable", b"", NoDaemon),
        ("the store is unavailable", details_naming("type.googleapis.com/other.Detail"), NoDaemon),
        ("the store is unavailable", b"\xff", NoDaemon),
    ],
)
def test_python_goes_by_the_detail(message, details, error):
    assert type(status_error(14, message, "here", details)) is error
