#include "node/options.h"
