"""Sets up TLS for outgoing connections, and explains its errors."""

import ssl
import sys
from functools import cache

# Words in the reasons that OpenSSL gives for a failure.
NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")
TOO_OLD = ("PROTOCOL", "HANDSHAKE_FAILURE", "TOO_SMALL", "LEGACY")


@cache
def tls_context() -> ssl.SSLContext:
    """Return the shared TLS context, which trusts the operating system's root certificates.

    OpenSSL finds those certificates only on Linux, so other systems use `truststore`.
    """
    if sys.platform == "linux":
        context = ssl.create_default_context()
    else:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in browsers, a server without forward secrecy is the last choice, but is not refused.
    usual = [cipher["name"] for cipher in context.get_ciphers()]
    context.set_ciphers(":".join([*usual, "kRSA+AES"]))
    return context


def tls_failure(host: str | None, error: ssl.SSLError, plain_scheme: str = "http") -> str:
    """Return a message for the user that explains a TLS error.

    `plain_scheme` is the URL scheme to suggest if the server does not use TLS on that port.
    """
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"{host} has an invalid TLS certificate: {getattr(error, 'verify_message', error)}"
    reason = getattr(error, "reason", None) or "no reason given"
    if reason in NOT_TLS:
        return (
            f"{host} does not speak TLS there: is its address {plain_scheme}, not {plain_scheme}s?"
        )
    cause = ": its TLS is too old to be safe" * any(words in reason for words in TOO_OLD)
    return f"TLS with {host} failed ({reason.lower().replace('_', ' ')}){cause}"
