<?php

// The application of the soak, for both modes. Exchange.php has the right answer to each `do`.

require __DIR__ . '/content.php';

function record(string $what): void
{
    file_put_contents(__DIR__ . '/runs', "$what " . getmypid() . ' ' . posix_getppid() . "\n", FILE_APPEND);
}

function handle(): void
{
    ['id' => $id, 'do' => $do] = $_GET;
    $size = (int) $_GET['size'];
    record($id);
    if (ini_get('user_agent') !== 'soak' || date_default_timezone_get() !== 'UTC' || isset($_SESSION) || ob_get_level()) {
        echo 'the state of another request';
    }
    header('Content-Type: text/plain');
    match ($do) {
        'echoes' => array_map(fn ($piece) => print($piece), str_split(content($id, $size), 23)),
        'session' => visit($id),
        'settings' => changeSettings($id),
        'events' => sendEvents(str_split(content($id, $size), intdiv($size, 5) + 1)),
        'endless' => sendEvents(new InfiniteIterator(new ArrayIterator([$id]))),
        'hooks' => fetch($id),
        'tasks' => runTasks($id, $size),
        default => answerPlainly($id, $do, $size),
    };

    // Read last, so that whatever a neighbour did to them during a wait shows.
    $headers = array_filter($_SERVER, fn ($name) => str_starts_with($name, 'HTTP_X_'), ARRAY_FILTER_USE_KEY);
    $files = array_map(fn ($file) => hash_file('xxh128', $file['tmp_name']), $_FILES);
    echo receipt($_GET, $headers, $_COOKIE, $_POST, $files, file_get_contents('php://input'));

    if ($do === 'exit') {
        exit;
    }
    if ($do === 'early') {
        fastcgi_finish_request();
        oxphp_usleep(2000);
        echo 'too late';
    }
}

function answerPlainly(string $id, string $do, int $size): void
{
    match ($do) {
        'park' => oxphp_usleep(20_000),
        'recycle' => OxPHP\Server\Worker::current()->scheduleExit(),
        'abandon' => oxphp_async(fn () => oxphp_sleep(3600)),
        'exception' => throw new DomainException('on purpose'),
        'fatal' => eval('function strlen() {}'),
        'memory' => str_repeat($id, 1 << 28),
        'timeout' => set_time_limit(1) && ($size % 2 ? sleep(3600) : oxphp_sleep(3600)),
        default => null,
    };
    echo content($id, $size);
}

/** Prints the visitor's requests so far. Without the lock, two would print lists of the same length. */
function visit(string $id): void
{
    session_start();
    $visits = $_SESSION['visits'] ?? [];
    oxphp_usleep(1000);
    $_SESSION['visits'] = [...$visits, $id];
    session_write_close();
    header('X-Visits: ' . implode(' ', $_SESSION['visits']));
}

function changeSettings(string $id): void
{
    ini_set('user_agent', $id);
    date_default_timezone_set('Asia/Tokyo');
    ob_start();
    oxphp_usleep(3000);
    echo ini_get('user_agent'), ' ', date_default_timezone_get();
}

function sendEvents(iterable $events): void
{
    header('Content-Type: text/event-stream');
    foreach ($events as $event) {
        echo "data: $event\n\n";
        oxphp_stream_flush();
        oxphp_usleep(3000);
    }
}

/** Under hooks, both waits park. A static file needs no worker, so this cannot wait for itself. */
function fetch(string $id): void
{
    usleep(2000);
    $context = stream_context_create(['http' => ['header' => "X-Request-ID: $id.fetch"]]);
    echo file_get_contents("http://$_GET[from]/$_GET[file]", context: $context);
}

function runTasks(string $id, int $size): void
{
    $runs = __DIR__ . '/runs';
    $task = function (string $name, string $text) use ($runs) {
        file_put_contents($runs, "$name " . getmypid() . ' ' . posix_getppid() . "\n", FILE_APPEND);
        oxphp_usleep(1000);
        return strrev($text);
    };
    try {
        $promises = array_map(fn ($n) => oxphp_async($task, "$id.task$n", content("$id$n", $size)), [1, 2]);
        echo implode(oxphp_async_await_all($promises));
    } catch (OxPHP\Async\AsyncException $error) {
        http_response_code(502);
        echo $error->getMessage();
    }
}
