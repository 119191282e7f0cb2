<?php

declare(strict_types=1);

return static function (): void {
    $name = $_GET['name'] ?? null;
    $method = $_SERVER['REQUEST_METHOD'];
    header('Content-Type: text/plain; charset=utf-8');
    echo is_string($name) && is_string($method) ? "Hello, $name! ($method)" : 'Hello!';
};
