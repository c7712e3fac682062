"""Checks many random programs: python -m random_programs FIRST_SEED END_SEED [rewritten]"""

import multiprocessing
import os
import sys
import tempfile
import traceback

from acceptance import rejections

# TensorFlow never frees all of a function, so each batch gets a new process.
BATCH = 500


def check_batch(seeds, rewritten):
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "1"
    import tensorflow as tf

    from random_programs.check import check
    from random_programs.stored import check_rewritten

    tf.get_logger().setLevel("ERROR")
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    failed = merges = 0
    for seed in seeds:
        with tempfile.TemporaryFile("w+") as log:
            os.dup2(log.fileno(), 2)
            try:
                merges += (check_rewritten if rewritten else check)(seed)
                log.seek(0)
                assert not (lines := rejections(log.read())), lines
            except Exception:
                failed += 1
                print(f"seed {seed}: {traceback.format_exc(limit=-1)}", flush=True)
    print(f"seeds {seeds.start} to {seeds.stop}: {failed} failed, {merges} merges", flush=True)
    sys.exit(failed > 0)


if __name__ == "__main__":
    seeds = range(*map(int, sys.argv[1:3]))
    failed_batches = 0
    for start in range(0, len(seeds), BATCH):
        batch = seeds[start : start + BATCH]
        process = multiprocessing.Process(
            target=check_batch, args=[batch, sys.argv[3:] == ["rewritten"]]
        )
        process.start()
        process.join()
        failed_batches += process.exitcode != 0
    sys.exit(f"{failed_batches} batches had a failure or a crash" if failed_batches else 0)
