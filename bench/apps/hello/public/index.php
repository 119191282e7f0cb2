<?php

declare(strict_types=1);

// A copy of handler.php: including that file would charge FPM for work that the others do only once.
$name = $_GET['name'] ?? null;
$method = $_SERVER['REQUEST_METHOD'];
header('Content-Type: text/plain; charset=utf-8');
echo is_string($name) && is_string($method) ? "Hello, $name! ($method)" : 'Hello!';
