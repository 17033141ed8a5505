"""Time SGD steps of a model from models.py under Horovod: horovod_steps.py MODEL.json BATCH"""

import sys

import horovod.tensorflow as hvd
import tensorflow as tf
from description import Description
from timing import report, time_steps

GROUPS = 16  # of gradients, each summed as soon as it is complete


def main(path: str, batch: int) -> None:
    sys.setrecursionlimit(100_000)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    hvd.init()
    model = Description(path).build_in(tf.keras)
    # The graph must stay small: with the newer optimizer, state that is created while tracing and
    # a condition around each allreduce, a rank of ResNet-1001 needs over 10 GB.
    optimizer = tf.keras.optimizers.legacy.SGD(1e-4, momentum=0.9)
    weights = model.trainable_variables
    optimizer.apply_gradients((tf.zeros_like(weight), weight) for weight in weights)
    images = tf.random.uniform((batch // hvd.size(), *model.input_shape[1:]))
    labels = tf.random.uniform((batch // hvd.size(),), maxval=10, dtype=tf.int32)

    @tf.function
    def step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            outputs = model(images, training=True)
            loss = tf.reduce_mean(tf.keras.losses.sparse_categorical_crossentropy(labels, outputs))
        gradients = hvd.DistributedGradientTape(tape, groups=GROUPS).gradient(loss, weights)
        optimizer.apply_gradients(zip(gradients, weights))  # noqa: B905 (Python 3.9)
        return loss

    times = time_steps(lambda: step().numpy())
    if hvd.rank() == 0:
        report(times, batch, hvd.size())


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
