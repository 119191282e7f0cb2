<?php

declare(strict_types=1);

/** @var callable(): void $handler */
$handler = require __DIR__ . '/../handler.php';
$handler();
