#!/usr/bin/env bash
# Prove an installed Needlepoint: the window's self-test, then the console program.
#   programs.sh WINDOW CONSOLE RESOURCES
# Works in the current folder. LAUNCHER, if set, goes before each program.
set -euo pipefail
window=$1 console=$2 resources=$3
run() { ${LAUNCHER:-} "$@" </dev/null | cat; }  # Wine can hand a program a pipe, but not a file
expect() { grep -qE "$1" "$2" || { echo "FAILED: $2 lacks $1" >&2; cat "$2" >&2; exit 1; }; }
export NEEDLEPOINT_HOME=data

run "$window" --self-test self-test || { cat self-test/self-test.txt >&2; exit 1; }
expect 'Self-test passed' self-test/self-test.txt

cp "$resources/examples/wisconsin-original.csv" 'années passées.csv'
cp "$(dirname "$0")"/patients.{xls,sav} .
run "$console" train 'années passées.csv' --out 'modèle.needlepoint' --folds 3 --trees --json --report model.pdf >trained.json
expect '"j48"' trained.json
expect '^%PDF' model.pdf
run "$console" predict 'modèle.needlepoint' patients.xls >answers.csv
expect 'made-up-1,.*,low' answers.csv
expect 'made-up-2,.*,high' answers.csv
run "$console" predict 'modèle.needlepoint' patients.sav >spss.csv
expect 'made-up-2,.*,high' spss.csv
run "$console" predict 'modèle.needlepoint' 'années passées.csv' --out answers.xlsx
run "$console" inspect answers.xlsx --outcome band --json >workbook.json
expect '"indeterminate"|"high"' workbook.json
cp "$resources/examples/photos/cric-114.jpg" .
run "$console" measure cric-114.jpg --scale 0.247 --cases measured.csv --labels labels
expect '^cric-114,[0-9]' measured.csv
run "$console" cases import 'années passées.csv' --author Check >/dev/null
export NEEDLEPOINT_PASSPHRASE='only a check'
run "$console" cases backup register.zip
NEEDLEPOINT_HOME=restored run "$console" cases restore register.zip
NEEDLEPOINT_HOME=restored run "$console" cases export --out register.csv
expect 'malignant' register.csv
echo "ok: the console program trains, reports, predicts, reads each kind of table, measures, backs up and restores"
