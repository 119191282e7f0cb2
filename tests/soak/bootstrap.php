<?php

namespace Yoke\Tests\Soak;

require 'PHPUnit/Autoload.php';
require dirname(__DIR__) . '/server/bootstrap.php';
require __DIR__ . '/app/content.php';

spl_autoload_register(function ($class) {
    if (str_starts_with($class, __NAMESPACE__ . '\\')) {
        require __DIR__ . '/' . substr($class, strlen(__NAMESPACE__) + 1) . '.php';
    }
});
