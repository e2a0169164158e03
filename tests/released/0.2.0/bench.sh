#!/bin/sh
# The time in the file `ms`, with a little noise that repeats every five runs.
echo >>runs
ms=$(cat ms).$(($(wc -l <runs) * 3 % 5))
cat >"$1" <<END
{"metric": "latency", "unit": "ms", "samples": [$ms, 101, 400, 90, $ms]}
{"metric": "tps", "unit": "tokens/s", "value": 6155}
{"metric": "warmup", "unit": "s", "value": 9}
END
