# An overlay on train.yaml for several GPUs or machines. Each process takes a full batch of its own.
#   torchrun --nproc_per_node=4 -m monai.bundle run \
#     --config_file "['configs/train.yaml','configs/multi_gpu_train.yaml']" --dataset_dir DATA --output_dir RUN
distributed: true
