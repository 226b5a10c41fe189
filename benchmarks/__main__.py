"""Run benchmarks one after another, and print their figures as Markdown."""

import argparse
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path


def main() -> None:
    folder = Path(__file__).parent
    modules = {module.name for module in pkgutil.iter_modules([str(folder)])} - {"__main__"}
    names = sorted(name for name in modules if "\ndef run(" in (folder / f"{name}.py").read_text())
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)}; default all")
    parser.add_argument("--quick", action="store_true", help="small inputs, to see that it runs")
    arguments = parser.parse_args()
    for name in arguments.names or names:
        print(f"\n### {name}\n\n| Work | Seconds | Peak MB | Note |\n|---|---:|---:|---|", flush=True)
        with tempfile.TemporaryDirectory(prefix=f"depthstore-{name}-") as work:
            for figure in import_module(f"benchmarks.{name}").run(Path(work), arguments.quick):
                peak = "" if figure.peak_mb is None else f"{figure.peak_mb:.0f}"
                seconds = f"{figure.seconds:.3g}" if figure.seconds else ""
                print(f"| {figure.work} | {seconds} | {peak} | {figure.note} |", flush=True)


if __name__ == "__main__":
    main()
