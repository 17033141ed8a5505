/* This process's clock and memory. */
#pragma once

#include <stddef.h>

#define HPF_VERSION "0.1.0"

/* Seconds on a clock that never steps. */
double process_now_s(void);
double process_age_s(void);
void process_sleep(double seconds);

size_t process_resident_bytes(void);
size_t process_peak_bytes(void);

/* Returns freed heap memory to the system, and restarts the peak from what is left. */
void process_reset_peak(void);
