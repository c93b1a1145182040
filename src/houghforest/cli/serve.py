"""`houghforest serve`."""

from typing import Annotated

from cyclopts import Parameter

from houghforest.cli import console, options


def serve(
    model: options.Model,
    /,
    *,
    host: str = "127.0.0.1",
    port: options.Port = 8000,
    token: Annotated[str | None, Parameter(env_var="HOUGHFOREST_TOKEN")] = None,
    confidence: options.Confidence = (),
    device: options.Device = "cpu",
    weights: options.Weights = None,
    jobs: options.Jobs = None,
) -> None:
    """Answer other programs over HTTP: POST an image to /predict, and get its objects as JSON.

    Parameters
    ----------
    host
        The address to listen on. Any but this machine's own needs a token.
    token
        What requests send as 'Authorization: Bearer TOKEN'. One is made up where it is needed.
    """
    import secrets
    import signal

    from houghforest.app.server import LOCAL_NAMES, address_of, listen, server_of
    from houghforest.app.service import service
    from houghforest.loading import load_detector
    from houghforest.runtime import one_thread_each

    trained = load_detector(model, jobs=jobs, weights=weights, device=device)
    options.set_thresholds(trained, confidence)
    with listen(host, port) as listener, one_thread_each():
        trained.prepare()
        made = None if token or host in LOCAL_NAMES else secrets.token_urlsafe(24)
        server = server_of(service(trained, token or made))
        # The server passes the signal on once the requests in hand are answered.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        print(address_of(listener), flush=True)
        if made:
            console.note(f"Requests must have the header 'Authorization: Bearer {made}'.")
        server.run([listener])
