#include <stdint.h>

typedef struct {
    int32_t gain;
    const int32_t *offsets;
} scale_t;

void scale(const int16_t *x, int32_t *out, int n, const scale_t *how)
{
    for (int i = 0; i < n; ++i) out[i] = x[i] * how->gain + how->offsets[i];
}
