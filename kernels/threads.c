#include "kernels/threads.h"

#include <omp.h>
#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

static void flush_denormals(void)
{
#if defined(__x86_64__)
    const unsigned flush_results = 0x8000;
    const unsigned flush_inputs = 0x40;
    _mm_setcsr(_mm_getcsr() | flush_results | flush_inputs);
#elif defined(__aarch64__)
    uint64_t control = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1U << 24));
#endif
}

void threads_start(int count, void (*bind)(void *context, int thread), void *context)
{
    omp_set_dynamic(0);
    omp_set_num_threads(count);
#pragma omp parallel
    {
        flush_denormals();
        if (bind)
            bind(context, omp_get_thread_num());
    }
}
