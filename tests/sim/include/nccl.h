/* Stands in for NVIDIA's nccl.h, so that the examples build with either. */
#pragma once

#include "nccl_api.h"
