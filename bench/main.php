<?php

declare(strict_types=1);

spl_autoload_register(static function (string $class): void {
    $prefix = 'Yoke\\Bench\\';
    if (str_starts_with($class, $prefix)) {
        require __DIR__ . '/src/' . strtr(substr($class, strlen($prefix)), '\\', '/') . '.php';
    }
});

// An exception unwinds through the code that stops the running server, which exit() would skip.
pcntl_async_signals(true);
foreach ([SIGHUP, SIGINT, SIGTERM] as $signal) {
    pcntl_signal($signal, static fn (int $number): never => throw new Yoke\Bench\Interrupted(code: $number));
}

try {
    exit(Yoke\Bench\Command::main(array_slice($argv ?? [], 1)));
} catch (Yoke\Bench\Interrupted $interrupted) {
    exit(128 + $interrupted->getCode());
}
