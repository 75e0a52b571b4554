package indirect

import . "time"

var _ Duration
