#!/usr/bin/env bash
# Posts one job's report. The step before has failed or passed the job, and written its summary.
set -euo pipefail

from_top=$(git -C "$(dirname -- "$CONFIG")" rev-parse --show-prefix)$(basename -- "$CONFIG")
unset GITHUB_STEP_SUMMARY
# stdout would repeat the report. What goes wrong is on stderr; a fork's token, for one, cannot write.
"$BINARY" publish --no-stages --config="$from_top" -- "$REPORT" >/dev/null || true
