"""How fast a device trains, and how large a step fits it.

These are rules and no measurements, so the same command always makes the same plan. Those for GPUs follow from
the makers' specifications and from the CPU's use of memory.
"""

import math

import torch

# Rough rates of self-training, in voxels of labelled crops a second.
BFLOAT16_THREAD_WORK = 8e5
FLOAT32_THREAD_WORK = 2e5
AVX512_GAIN = 2  # in float32, over a processor with narrower vectors
UNTIMED_CPU_WORK = 1.4e6  # that of two threads in bfloat16
THREAD_SCALING = 0.8  # threads share the memory's bandwidth, so speed grows more slowly than their number
USEFUL_THREADS = 16  # a small batch gives more of them too little to do
APPLE_WORK = 4e6
# Of one multiprocessor in 16 bits, from each compute capability on: an H100 then has 8e7, and a T4 an eighth of it.
MULTIPROCESSOR_WORK = {(0, 0): 1.5e5, (7, 0): 2.5e5, (8, 0): 4.5e5, (8, 6): 3e5, (9, 0): 6e5, (12, 0): 3.5e5}
FLOAT32_GPU_SHARE = 0.5  # of that rate, as these networks are bound by the memory's bandwidth

# Per voxel of the labelled crops.
NETWORK_VALUES = 300  # activations and their gradients, in the training's number format
CLASS_BYTES = 40  # for each class: the float32 logits, probabilities and targets of the loss
USABLE_MEMORY = 0.7  # of a GPU's. The rest is for the weights, whole scans and cuDNN's workspace.


def work_per_second(device: torch.device, dtype: torch.dtype, timed: bool) -> float:
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        generation = max(first for first in MULTIPROCESSOR_WORK if first <= (card.major, card.minor))
        share = FLOAT32_GPU_SHARE if dtype == torch.float32 else 1
        return float(card.multi_processor_count * MULTIPROCESSOR_WORK[generation] * share)
    if device.type == "mps":
        return APPLE_WORK
    if not timed:
        return UNTIMED_CPU_WORK
    per_thread = BFLOAT16_THREAD_WORK
    if dtype != torch.bfloat16:
        per_thread = FLOAT32_THREAD_WORK * (AVX512_GAIN if torch.cpu.get_capabilities().get("avx512_f") else 1)
    return float(per_thread * min(torch.get_num_threads(), USEFUL_THREADS) ** THREAD_SCALING)


def fitting_voxels(device: torch.device, dtype: torch.dtype, classes: int) -> float:
    """On a CPU the time is the tighter limit."""
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
    elif device.type == "mps":
        memory = torch.mps.recommended_max_memory()
    else:
        return math.inf
    return float(USABLE_MEMORY * memory / (NETWORK_VALUES * dtype.itemsize + CLASS_BYTES * (classes + 1)))
