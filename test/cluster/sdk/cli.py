"""The `flyte` command. The environment's own launcher names the folder that it was installed in, which has moved."""

from flyte.cli.main import main

main(prog_name="flyte")
