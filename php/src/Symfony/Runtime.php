<?php

declare(strict_types=1);

namespace Yoke\Symfony;

use Symfony\Component\HttpKernel\HttpKernelInterface;
use Symfony\Component\Runtime\RunnerInterface;
use Symfony\Component\Runtime\SymfonyRuntime;

/** Symfony's own runtime, except in a Yoke worker. So one APP_RUNTIME suits the console and PHP-FPM too. */
class Runtime extends SymfonyRuntime
{
    /** @param array<string, mixed> $options */
    public function __construct(array $options = [])
    {
        if (self::isInWorker()) {
            $_SERVER['APP_RUNTIME_MODE'] = $_ENV['APP_RUNTIME_MODE'] = 'web=1&worker=1';
        }
        parent::__construct($options);
    }

    public function getRunner(?object $application): RunnerInterface
    {
        return $application instanceof HttpKernelInterface && self::isInWorker()
            ? new Runner($application)
            : parent::getRunner($application);
    }

    private static function isInWorker(): bool
    {
        return function_exists('oxphp_is_worker') && oxphp_is_worker();
    }
}
