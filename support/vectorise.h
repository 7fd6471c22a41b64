#pragma once

// Has the compiler build a function once for each vector width, and pick one at run time.
#ifdef __x86_64__
#define FOR_EACH_VECTOR_WIDTH __attribute__((target_clones("avx512f", "fma", "default")))
#else
#define FOR_EACH_VECTOR_WIDTH
#endif
