/* Declares both halves of a function that the linker wraps, with the type of the original. */
#pragma once

#define WRAPPED(name) extern __typeof__(name) __real_##name, __wrap_##name
