"""What the daemon and this process know of each other's view of the linked kernels."""

import contextlib

from kjudge._base import hardware
from kjudge._local import native
from kjudge._picks.candidate import Candidate, ImplId, impl_id_message
from kjudge._picks.picker import Picker
from kjudge._picks.question import Local
from kjudge.errors import Error, Unreachable
from kjudge.v1 import dispatch_pb2, types_pb2


class Registration:
    def __init__(self, picker: Picker, name: str) -> None:
        self._picker = picker
        self._name = name
        self._wrong: dict[ImplId, str] = {}
        self._passed_here: set[ImplId] = set()
        self.device = native.load().Device(name, 0)
        self.local = self.register()

    def register(self) -> Local:
        """It calibrates only if the daemon has no rates for this class."""
        device_class = types_pb2.DeviceClass(**self.device.device_class())
        placement = types_pb2.Placement()
        if self._picker.settings.lock is None:
            kernels = self.device.kernels("")
            catalogue = types_pb2.Catalogue(device_class=device_class, kernels=kernels)
            if (reply := self._add(catalogue)).needs_rates:
                catalogue.rates.CopyFrom(types_pb2.DeviceRates(**self.device.calibrate()))
                reply = self._add(catalogue)
            placement = reply.placement
        placement.device, placement.host = self._name, hardware.host_name()
        self.local = Local(hardware.Device(self._name, "", device_class), placement)
        return self.local

    def known_fault(self, candidate: Candidate) -> str:
        return self._wrong.get(candidate.impl_id, "")

    def check(self, candidate: Candidate, plan: native.Plan, line: str) -> str:
        """Why it failed its edge shapes. A worker tries if it can, since a crash costs it less."""
        request = dispatch_pb2.CheckRequest(
            device_class=self.local.placement.device_class,
            host=self.local.placement.host,
            impl_id=impl_id_message(candidate.impl_id),
            problem=types_pb2.Problem(line=line),
        )
        reply = dispatch_pb2.CheckResponse()
        with contextlib.suppress(Unreachable), self._picker.reaching_the_daemon():
            reply = self._picker.connection.call("Check", request, type(reply), may_be_long=True)
        if reply.outcome != reply.OUTCOME_NOT_HERE:
            return reply.reason
        if candidate.impl_id in self._passed_here and not reply.suspect_problem:
            return ""
        verdict = plan.check_edges()
        if reply.suspect_problem and not verdict["failure"]:
            verdict = self._verify_on(reply.suspect_problem, candidate) or verdict
        self._passed_here.add(candidate.impl_id)
        self._report(candidate, verdict)
        return self.known_fault(candidate)

    def note_run(self, candidate: Candidate, verdict: native.Fields, line: str) -> str:
        """Why the run was wrong, if it was."""
        if verdict["failure"] == types_pb2.FAILURE_WRONG:
            self._report(candidate, verdict | {"reason": f"{verdict['reason']} on {line}"})
        return self.known_fault(candidate)

    def _verify_on(self, line: str, candidate: Candidate) -> native.Fields | None:
        plan = self.device.plan(line, candidate.name, candidate.impl_id.kernel_revision_hash)
        return None if plan is None else plan.verify(native.load().SeededProblem(line))

    def _add(self, catalogue: types_pb2.Catalogue) -> dispatch_pb2.AddCatalogueResponse:
        request = dispatch_pb2.AddCatalogueRequest(catalogue=catalogue)
        with self._picker.reaching_the_daemon():
            reply = dispatch_pb2.AddCatalogueResponse
            return self._picker.connection.call("AddCatalogue", request, reply)

    def _report(self, candidate: Candidate, verdict: native.Fields) -> None:
        if verdict["failure"]:
            self._wrong[candidate.impl_id] = verdict["reason"]
        if self._picker.settings.lock is not None:
            return
        request = dispatch_pb2.ReportRequest(
            device_class=self.local.placement.device_class,
            host=self.local.placement.host,
            checks=[types_pb2.Finding(impl_id=impl_id_message(candidate.impl_id), **verdict)],
        )
        # The verdict holds here even if the daemon cannot keep it.
        with contextlib.suppress(Error), self._picker.reaching_the_daemon():
            self._picker.connection.call("Report", request, dispatch_pb2.ReportResponse)
