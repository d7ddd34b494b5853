"""Use of the package from a standalone script."""

import subprocess
import sys

import pandas as pd
import pyreadstat


def test_script_without_main_guard_reads_spss_and_runs_once(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"size": range(40), "diagnosis": ["benign", "malignant"] * 20}), tmp_path / "a.sav"
    )
    (tmp_path / "script.py").write_text(
        "import needlepoint\nprint('ran')\nprint(len(needlepoint.inspect('a.sav').table))"
    )
    process = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert process.stdout.split() == ["ran", "40"]
