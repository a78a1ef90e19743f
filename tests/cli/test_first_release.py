"""A second process compiles the first release's loops, which helps only if it compiles the same ones."""

import subprocess
import sys

CHECK = """
import privmic
from privmic.cli import rehearsal
from privmic.dependence import optimiser

loops = [each for each in (*vars(rehearsal).values(), optimiser.add_columns) if hasattr(each, "signatures")]
rehearsal.rehearse()
privmic.release("examples/clinic.csv", epsilon=1, schema="examples/clinic.toml", target="died").table
print(len(loops), {len(each.signatures) for each in loops})
"""


def test_a_release_needs_no_other_form_of_the_rehearsed_loops(request):
    run = subprocess.run([sys.executable, "-c", CHECK], capture_output=True, cwd=request.config.rootpath)
    assert run.stdout.split() == [b"4", b"{1}"], run.stderr
