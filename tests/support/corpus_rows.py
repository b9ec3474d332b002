"""The rows of the corpus's table of expected answers."""


def destination_of(row):
    """The host, as `evpack reach` takes it, and the protocol."""
    host = row["destination"]
    if host.startswith("dnsquery:"):
        return host.removeprefix("dnsquery:"), "dns"
    if ":" in host and not host.startswith("pod:"):
        host = f"[{host}]"
    return host, row["protocol"]
