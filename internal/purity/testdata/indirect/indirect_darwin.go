package indirect

import _ "syscall"
