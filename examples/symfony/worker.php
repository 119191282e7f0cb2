<?php

declare(strict_types=1);

use App\Kernel;
use OxPHP\Server\Worker;
use Symfony\Component\HttpFoundation\Request;

require __DIR__ . '/autoload.php';

$kernel = new Kernel('prod', false);
$kernel->boot();

oxphp_worker(static function () use ($kernel): void {
    // exit, a timeout or a fatal error skips the kernel's own `finally`, and it would never reset its services
    // again. Shutdown functions still run, so one of them asks for a fresh worker.
    /** @var bool $returned */
    $returned = false;
    register_shutdown_function(static function () use (&$returned): void {
        if (!$returned) {
            Worker::current()->scheduleExit();
        }
    });

    $request = Request::createFromGlobals();
    $response = $kernel->handle($request);
    $response->send();
    $kernel->terminate($request, $response);
    $returned = true;
});

$kernel->shutdown();
