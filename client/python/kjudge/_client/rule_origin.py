"""Who sets a pin or a ban, and why."""

import os
import pwd

from kjudge._base import hardware
from kjudge.errors import InvalidArgument


def user_at_host() -> str:
    try:
        user = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # As in many containers.
        user = str(os.geteuid())
    return f"{user}@{hardware.host_name()}"


def check_reason(reason: object) -> str:
    if not isinstance(reason, str):
        raise InvalidArgument(f"the reason must be a str, got {reason!r}")
    try:
        reason.encode()
    except UnicodeEncodeError as error:
        raise InvalidArgument(f"the reason is not valid text: {error}") from None
    return reason
