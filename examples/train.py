"""A Keras script that runs its forward pass twice in each step, and saves its model."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf


class Model(keras.Model):  # type: ignore[misc]
    def train_step(self, data: Any) -> dict[str, Any]:
        x, y = data
        with tf.GradientTape() as tape:
            loss = self.compute_loss(y=y, y_pred=self(x, training=True))
        error = tf.reduce_mean(tf.abs(self(x) - y))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss, "error": error}


x = inputs = keras.Input([512])
for _ in range(3):
    x = keras.layers.Dense(512, "relu")(x)
model = Model(inputs, keras.layers.Dense(10)(x))
model.compile("adam", "mse", jit_compile=False)
examples = np.random.default_rng(0).normal(size=(2048, 512))
model.fit(examples, examples[:, :10], batch_size=512, epochs=10, verbose=0)
tf.saved_model.save(model, "model")
