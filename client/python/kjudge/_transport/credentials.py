"""What a client trusts and shows on a HOST:PORT. No error here quotes a secret."""

import os
import ssl
from dataclasses import dataclass, field

from kjudge.errors import InvalidArgument

File = str | os.PathLike[str] | None

_LONGEST_TOKEN = 4096


@dataclass(frozen=True)
class Credentials:
    """The default is none, and no TLS. With any of them there is TLS, so no token goes in clear."""

    files: dict[str, str] = field(default_factory=dict)  # By the name of Client's argument.
    contents: dict[str, str] = field(default_factory=dict, repr=False)  # Likewise.
    context: ssl.SSLContext | None = None  # Only for diagnosis: gRPC takes the contents.

    @staticmethod
    def read(tls_ca: File, tls_cert: File, tls_key: File, token_file: File) -> "Credentials":
        named = {"tls_cert": tls_cert, "tls_key": tls_key, "token_file": token_file}
        token = ""
        # All from one place, or a token in the environment would outrank a certificate given here.
        if not any(named.values()):
            named = {name: os.environ.get(f"KJUDGE_{name.upper()}") for name in named}
            token = os.environ.get("KJUDGE_TOKEN", "")
        named["tls_ca"] = tls_ca or os.environ.get("KJUDGE_TLS_CA")
        if bool(named["tls_cert"]) != bool(named["tls_key"]):
            raise InvalidArgument(
                "a client's certificate and its key go together, and only one is named"
            )
        contents = {name: _read(name, os.fspath(path)) for name, path in named.items() if path}
        files = {name: os.path.abspath(path) for name, path in named.items() if path}
        if token or "token_file" in files:
            source = files.get("token_file", "KJUDGE_TOKEN")
            contents["token_file"] = _checked_token(contents.get("token_file", token), source)
        if not contents:
            return Credentials()
        context = trusting(contents.get("tls_ca"), files.get("tls_ca", ""))
        if "tls_cert" in files:
            _show(context, files["tls_cert"], files["tls_key"])
        return Credentials(files, contents, context)


def trusting(authority: str | None, path: str = "") -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    try:
        if authority is None:
            context.load_default_certs()
        else:
            context.load_verify_locations(cadata=authority)
    except (ssl.SSLError, ValueError):
        raise InvalidArgument(f"tls_ca: {path} has no certificate in PEM form") from None
    return context


def _show(context: ssl.SSLContext, certificate: str, key: str) -> None:
    try:
        context.load_cert_chain(certificate, key, password="")  # So that it never prompts.
    except OSError as error:
        if getattr(error, "reason", "") in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            cause = f"{key} is not the key of the certificate {certificate}"
        else:
            cause = f"{certificate} and {key} are not a certificate and an unencrypted key in PEM"
        raise InvalidArgument(cause) from None


def _read(name: str, path: str) -> str:
    try:
        with open(path, "rb") as file:
            # Bundles of authorities have comments in any language.
            return file.read(16 << 20).decode("ascii", "replace").replace("\ufffd", " ")
    except OSError as error:
        cause = f"cannot open {path}: {error.strerror}"
    if path.startswith("kjt_") or "-----" in path:
        cause = "this must be the name of a file, and not the secret itself"
    raise InvalidArgument(f"{name}: {cause}")


def _checked_token(text: str, source: str) -> str:
    token = text.strip()
    if 0 < len(token) <= _LONGEST_TOKEN and all("!" <= letter <= "~" for letter in token):
        return token
    raise InvalidArgument(
        f"the token: {source} must hold one word of printable ASCII, "
        f"of at most {_LONGEST_TOKEN} bytes"
    )
