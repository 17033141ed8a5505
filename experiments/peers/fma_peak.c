/* Prints the float32 GFLOP/s of a loop of independent multiply-adds on every thread. Unlike the
 * product, it is compiled for the processor that it runs on. */
#include <omp.h>
#include <stdio.h>

#if defined(__AVX512F__)
enum { WIDTH = 16 };
#elif defined(__AVX__)
enum { WIDTH = 8 };
#else
enum { WIDTH = 4 };
#endif
enum { CHAINS = 12, REPEATS = 10000000, TRIALS = 20 };

typedef float vec __attribute__((vector_size(WIDTH * sizeof(float))));

static volatile float seed = 0.5F;

static void spin(void)
{
    vec factor = seed - (vec){0};
    vec sums[CHAINS];
    for (int c = 0; c < CHAINS; c++)
        sums[c] = factor * (float)c;
    for (int r = 0; r < REPEATS; r++) {
#pragma GCC unroll 12
        for (int c = 0; c < CHAINS; c++)
            sums[c] = sums[c] * factor + factor;
    }
    volatile float kept = 0;
    for (int c = 0; c < CHAINS; c++)
        kept = kept + sums[c][0] + sums[c][WIDTH - 1];
}

int main(void)
{
    double total = 0;
#pragma omp parallel reduction(+ : total)
    for (int trial = 0; trial < TRIALS; trial++) {
        double start_s = omp_get_wtime();
        spin();
        double rate = 2e-9 * WIDTH * CHAINS * REPEATS / (omp_get_wtime() - start_s);
        total = rate > total ? rate : total;
    }
    printf("{\"gflops\": %.1f}\n", total);
    return 0;
}
