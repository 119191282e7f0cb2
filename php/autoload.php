<?php

declare(strict_types=1);

// For the copy that is installed with the server, which no application's Composer knows of.
spl_autoload_register(static function (string $class): void {
    $file = __DIR__ . '/src/' . strtr(substr($class, strlen('Yoke\\')), '\\', '/') . '.php';
    if (str_starts_with($class, 'Yoke\\') && is_file($file)) {
        require $file;
    }
});
