<?php

declare(strict_types=1);

use Yoke\Bench\App\Query;

require dirname(__DIR__) . '/Query.php';

header('Content-Type: ' . Query::CONTENT_TYPE);
echo Query::run(Query::connect(persistent: true));
