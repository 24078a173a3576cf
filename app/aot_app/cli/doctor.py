"""`aot doctor`: what will run on this machine."""

import typer

from aot_app.cli.common import DeviceOption, PrecisionOption


def doctor(device: DeviceOption = "auto", precision: PrecisionOption = "auto") -> None:
    """Show the versions, the device and the attention path, and check a real step. A fault exits with 1."""
    try:
        from aot.doctor import examine
    except ImportError as error:
        cure = (
            "Install libgl1 and libglib2.0-0."
            if "libg" in str(error).lower()
            else "Install aot-runtime again."
        )
        print(f"fault  {error}. {cure}")
        raise typer.Exit(1) from error
    sound = True
    for subject, said, state in examine(device, precision):
        print(f"{state:<7}{subject:<15}{said}", flush=True)
        sound &= state != "fault"
    raise typer.Exit(not sound)
