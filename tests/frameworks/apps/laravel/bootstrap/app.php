<?php

use Illuminate\Foundation\Application;

return Application::configure(dirname(__DIR__))
    ->withRouting(web: __DIR__ . '/../routes/web.php', api: __DIR__ . '/../routes/stateless.php', apiPrefix: '')
    ->withMiddleware()
    ->withExceptions()
    ->create();
