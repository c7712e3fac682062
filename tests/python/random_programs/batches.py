"""Checks seeds in batches, each in a process of its own."""

import faulthandler
import gc
import multiprocessing
import os
import sys
import tempfile
import traceback

from acceptance import rejections

# TensorFlow never frees all of a function, so each batch gets a new process.
BATCH = {"live": 500, "rewritten": 500, "frozen": 500, "floats": 200}
MOST_SECONDS = 300  # for one seed, so that a deadlock does not stop the run


def checker(kind):
    """A function from a seed to its counts. Only a batch's process imports TensorFlow."""
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "1"
    import tensorflow as tf

    from random_programs.check import check
    from random_programs.floats.check import check_floats
    from random_programs.stored import check_frozen, check_rewritten

    tf.get_logger().setLevel("ERROR")
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    if kind == "floats":
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        gc.freeze()  # Or each collection walks all of TensorFlow's modules.
        return check_floats
    return {"live": check, "rewritten": check_rewritten, "frozen": check_frozen}[kind]


def check_batch(seeds, kind, pipe):
    """Sends the counts of each seed in turn, or None if it failed."""
    check = checker(kind)
    for seed in seeds:
        faulthandler.dump_traceback_later(MOST_SECONDS, exit=True, file=sys.stdout)
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            os.dup2(log.fileno(), 2)
            try:
                counts = check(seed)
                log.seek(0)
                assert not (lines := rejections(log.read())), lines
            except Exception:
                counts = None
                print(f"seed {seed}: {traceback.format_exc(limit=-1)}", flush=True)
        pipe.send(counts)


def run_batch(seeds, kind):
    """The counts of each seed. A crash fails one seed, and a new process takes the rest."""
    context, results = multiprocessing.get_context("spawn"), []
    while len(results) < len(seeds):
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=check_batch, args=[seeds[len(results) :], kind, sender])
        process.start()
        sender.close()
        try:
            while len(results) < len(seeds):
                results.append(receiver.recv())
        except EOFError:
            print(f"seed {seeds[len(results)]}: the process crashed or hung", flush=True)
            results.append(None)
        process.join()
    print(f"seeds {seeds.start} to {seeds.stop}: {results.count(None)} failed", flush=True)
    return results
