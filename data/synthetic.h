#pragma once

#include "data/dataset.h"

namespace mnisttrain {

inline constexpr int kSyntheticExamples = 60000;

// Digits drawn from strokes, 28×28 like MNIST's and about as sparse. Always the same ones.
Dataset synthetic_digits(int train_examples, int test_examples = 10000);

}  // namespace mnisttrain
