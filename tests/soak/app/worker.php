<?php

require __DIR__ . '/handler.php';

oxphp_worker(handle(...));

if (OxPHP\Server\Worker::current()->exitReason() === 'error') {
    record('retired');
}
