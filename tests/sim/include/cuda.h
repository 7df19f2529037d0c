/* Stands in for NVIDIA's cuda.h, so that the examples build with either. */
#pragma once

#include "cuda_api.h"
