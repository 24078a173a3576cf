import logging
import signal
import sys

import pytest

from aot_app.cli import main


@pytest.fixture
def aot_command(monkeypatch, capsys):
    """Runs a command in this process, which spares importing torch each time. Gives its code and stderr."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["aot", *map(str, words)])
        monkeypatch.setattr(logging.getLogger("aot"), "handlers", [])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, capsys.readouterr().err

    on_sigterm = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, on_sigterm)
