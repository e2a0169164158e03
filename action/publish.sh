#!/usr/bin/env bash
# Posts one job's report. The step before has failed or passed the job, and written its summary.
set -euo pipefail

# A check that exited 2 left no report, which `publish` turns into an error. A build leaves none either.
if [[ ${BUILD_ONLY,,} == true ]]; then exit; fi
# With no report, nothing would tell `publish` that the required status is not this run's to set.
if [[ -n $FILTER && ! -e $WORK/report.json ]]; then exit; fi
folder=$(git -C "$(dirname -- "$CONFIG")" rev-parse --show-prefix 2>/dev/null) || true
from_top=$folder$(basename -- "$CONFIG")
unset GITHUB_STEP_SUMMARY
# stdout would repeat the report. What goes wrong is on stderr; a fork's token, for one, cannot write.
"$BINARY" publish --no-stages --config="$from_top" -- "$WORK/report.json" >/dev/null || true
