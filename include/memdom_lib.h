/* Programs that were written for the original SMV library include this too. */
#include "smv_lib.h"
