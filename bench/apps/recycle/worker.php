<?php

declare(strict_types=1);

$boot = bin2hex(random_bytes(8));

oxphp_worker(static function () use ($boot): void {
    if (isset($_GET['exit'])) {
        OxPHP\Server\Worker::current()->scheduleExit();
    }
    echo $boot;
});
