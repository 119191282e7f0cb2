<?php

declare(strict_types=1);

use Yoke\Bench\App\Query;

require __DIR__ . '/Query.php';

$pool = new Yoke\Pool(Query::connect(...), 256);
oxphp_worker(static function () use ($pool): void {
    header('Content-Type: ' . Query::CONTENT_TYPE);
    echo Query::run($pool->get());
});
