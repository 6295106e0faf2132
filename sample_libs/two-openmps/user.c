void __kmpc_fork_call(void);

__attribute__((constructor)) static void warm_up(void) { __kmpc_fork_call(); }
