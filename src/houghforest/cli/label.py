"""`houghforest label`."""

from pathlib import Path

from houghforest.cli import console, options

PATIENCE = 2
"""Seconds that Ctrl-C waits for the requests in hand."""


def label(
    folder: Path,
    /,
    *,
    model: Path | None = None,
    port: options.Port = 0,
    no_browser: bool = False,
    weights: options.Weights = None,
    jobs: options.Jobs = None,
) -> None:
    """Label a folder of images in the browser while a model learns, and then count them.

    Every edit is saved at once, in a LabelMe file beside its image.

    Parameters
    ----------
    folder
        The images, with any labels that they have.
    model
        A model to propose objects from the start.
    no_browser
        Only print the address of the page.
    """
    import secrets
    import signal
    import threading
    import webbrowser
    from contextlib import closing

    from houghforest.app.project import Project
    from houghforest.app.routes import labelling_app
    from houghforest.app.server import LOOPBACK, address_of, listen, private, server_of
    from houghforest.runtime import Runtime, one_thread_each

    with (
        listen(LOOPBACK, port) as listener,
        closing(Project(folder, model, Runtime(jobs, weights=weights))) as project,
        one_thread_each(),
    ):
        token = secrets.token_urlsafe(18)
        address = f"{address_of(listener)}{token}/"
        print(address, flush=True)
        console.note(f"Labelling {console.plural(project.count, 'image')}. Ctrl-C stops.")
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that training stops too.
        project.start()
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server_of(private(labelling_app(project), token), PATIENCE).run([listener])
