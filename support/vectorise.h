#pragma once

// Has the compiler build a function once for each vector width, and pick one at run time.
// That choice is made as the program loads, which is too early for ThreadSanitizer.
#if defined(__x86_64__) && !defined(MNISTTRAIN_TSAN)
#define FOR_EACH_VECTOR_WIDTH __attribute__((target_clones("avx512f", "fma", "default")))
#else
#define FOR_EACH_VECTOR_WIDTH
#endif
