<?php

// The routes without a session. FrameworkCase describes them.

use Illuminate\Http\Request;
use Illuminate\Support\Facades\Log;
use Illuminate\Support\Facades\Route;
use OxPHP\Server\Worker;

Route::get('/json', fn (Request $request) => ['hello' => $request->query('name', 'world')]);

Route::get('/page', fn (Request $request) => view('page', ['name' => $request->query('name', 'world'), 'rows' => range(1, 20)]));

Route::post('/upload', function (Request $request) {
    $file = $request->validate(['file' => 'required|file'])['file'];
    return [$file->getClientOriginalName(), md5_file($file->move(sys_get_temp_dir(), 'moved'))];
});

Route::get('/stream', fn () => response()->stream(function () {
    yield 'first;';
    gate();
    yield 'second';
}));

Route::get('/echo', function () {
    echo 'echoed;';
    return response()->stream(fn () => print 'streamed', 201);
});

Route::get('/broken-download', fn () => response()->streamDownload(function () {
    echo 'Half of it';
    throw new DomainException('The export broke');
}, 'export.csv', ['Cache-Control' => 'public, max-age=600']));

Route::get('/after', function () {
    defer(function () {
        gate();
        note('after');
    });
    return 'sent';
});

Route::get('/log', function () {
    Log::warning('A line for the log');
    return 'logged';
});

Route::get('/facts', fn () => [
    'requests' => Worker::current()->requestCount(),
    'memory' => memory_in_use(),
    'greeting' => $_SERVER['GREETING'],
    'directory' => getcwd(),
    'link' => parse_url(route('facts'), PHP_URL_PATH),
])->name('facts');
