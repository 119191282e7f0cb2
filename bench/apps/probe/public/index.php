<?php

declare(strict_types=1);

use Yoke\Bench\App\Probe;

require __DIR__ . '/../Probe.php';

header('Content-Type: ' . Probe::CONTENT_TYPE);
echo (new Probe(usleep(...)))->answer($_GET);
