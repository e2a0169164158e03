"""A short training loop that logs as torchtitan does. training.sh edits the constants to plant regressions."""

import time

import torch

STALL_SECONDS = 0.0
SPARE_GIB = 0

torch.manual_seed(0)
model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(6))).cuda()
optimiser = torch.optim.AdamW(model.parameters())
batch = torch.randn(8192, 4096, device="cuda")
for step in range(24):
    start = time.perf_counter()
    optimiser.zero_grad()
    loss = model(batch).square().mean()
    loss.backward()
    optimiser.step()
    if step % 4 == 3:
        torch.cuda.synchronize()
        time.sleep(STALL_SECONDS)
    if step == 23:
        torch.empty(SPARE_GIB << 30, dtype=torch.uint8, device="cuda")
    value, seconds = loss.item(), time.perf_counter() - start
    print(f"step: {step}  loss: {value:.4f}  time: {1e3 * seconds:.2f}ms  tps: {len(batch) / seconds:,.0f}")
